"""The admission webhook, which gives new pods the library. It only reads, so it can be replicated."""
