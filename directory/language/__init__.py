"""The analysis behind the language server, independent of the Language Server Protocol.

A buffer is an editor's unsaved text of a file. A symbol is one occurrence of a name, such as a profile id, a section or
a variable. An outline is the list of a file's symbols.
"""
