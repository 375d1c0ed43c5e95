"""Reading the cluster: what the webhook, the controller and the command line all need to know of it."""
