"""Shell command lines: which commands they run, and whether a pattern such as `git push *` matches those commands.

`lexer` expands the words of a simple command. `parser` finds the simple commands of a script. `invocations` finds the
programs that they start, also through wrappers such as `sudo` and `bash -c`. `matching` compares those programs with a
deny-list pattern, and `allowing` lists the commands that an allow-list must match.
"""
