"""How each agent CLI names, loads and configures its agent files. Import and export use this package."""
