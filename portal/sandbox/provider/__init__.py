"""Stand-ins for what a cloud provides: Cluster API's controllers, the autoscaler and the GPU device plugin."""
