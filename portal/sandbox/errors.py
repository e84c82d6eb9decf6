class SandboxError(Exception):
    """Something that the user can mend. The message names the cause."""
