"""The controller: it gets the library into pods, runs Jobs, and reports what it observes."""
