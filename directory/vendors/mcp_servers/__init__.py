"""MCP server definitions in the format of each agent CLI."""
