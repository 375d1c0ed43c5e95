"""Where evicted records go, on the volume and in the bucket, with the receipts and holds that guard them."""
