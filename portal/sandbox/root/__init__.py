"""All of the sandbox that runs as root, on the standard library alone.

keeper            in the host's namespaces; makes the cluster's cgroups and removes them afterwards
  control_plane   process 1 of the cluster; ends when its standard input closes, and all below ends with it
    node          process 1 of a node, with a root folder of its own in memory
"""
