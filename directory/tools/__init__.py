"""The tool names of agent CLIs: listing them, matching them, and translating them from one CLI to another."""
