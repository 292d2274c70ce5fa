"""The built-in executors, and the loading of executor plugins. An executor is a class that runs tasks."""
