"""Reading git repositories, and fetching a commit into a temporary one."""
