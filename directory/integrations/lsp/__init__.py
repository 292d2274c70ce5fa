"""`directory lsp`: the Language Server Protocol, over the `language` package."""
