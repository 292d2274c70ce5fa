"""Synchronizing a server's checkout and its proposals with the forge, the git remote that it follows."""
