"""The table of commands, grouped and ordered as in `directory --help`.

With this table, `--help` lists the commands without importing their modules.
"""

COMMANDS_BY_GROUP = {
    "Everyday": {
        "init": ("init:initialize_project", "Start a project, with a first profile and an eval case."),
        "serve": ("serve:serve_directory", "Serve the profiles and the editor over HTTP."),
        "list": ("profiles:list_profiles", "List or search the profiles."),
        "get": ("profiles:get_profile", "Print a profile's resolved system prompt."),
        "check": ("check:check_profiles", "Report the errors and warnings in the files."),
        "diff": ("diff:diff_profiles", "Show what a change does to each agent."),
    },
    "Edit profiles": {
        "create": ("documents:create_profile", "Add a profile."),
        "update": ("documents:update_profile", "Change a profile's keys, or replace its file."),
        "edit": ("documents:edit_profile", "Open a profile in your text editor."),
        "rename": ("documents:rename_profile", "Change a profile's id, and update its children."),
        "delete": ("documents:delete_profile", "Delete a profile."),
        "history": ("documents:list_profile_versions", "List a profile's earlier versions."),
        "restore": ("documents:restore_profile", "Restore an earlier version of a profile."),
        "prompts": ("prompts:prompts_group", "Manage modes and fragments."),
        "skills": ("skills:show_skills", "List the skills, or print one."),
    },
    "Test and release": {
        "eval": ("evals:evaluate_profiles", "Run the eval cases, or gate a change on them."),
        "releases": ("releases:releases_group", "Promote profiles to a label, and roll back."),
        "proposals": ("proposals:proposals_group", "Propose changes for review, and apply or reject them."),
        "refs": ("refs:list_refs", "List git tags, branches or commits."),
        "verify": ("verify:verify_traces", "Check what agents did against their policies."),
        "compare": ("verify:compare_with_baseline", "Gate a change on a baseline from verify."),
    },
    "Share": {
        "sources": ("sources:sources_group", "Pin profiles from other git repositories."),
        "bundles": ("bundles:bundles_group", "List and create pip packages of profiles."),
        "import": ("import_export:import_agent_files", "Create profiles and skills from other tools' files."),
        "export": ("import_export:export_agent_files", "Write profiles as other tools' agent files."),
    },
    "Run": {
        "run": ("runs:run_task", "Run a task as a profile."),
        "runs": ("runs:runs_group", "List, show, cancel and prune runs."),
        "harnesses": ("harnesses:harnesses_group", "List, suspend and resume the harnesses."),
    },
    "Connect other programs": {
        "mcp": ("integrations:serve_mcp", "Serve the profiles to an MCP client."),
        "lsp": ("integrations:serve_lsp", "Run the language server for a text editor."),
        "iii": ("integrations:serve_iii", "Serve the profiles on an iii engine."),
        "watch": ("watch:watch_events", "Print each change as a line of JSON."),
    },
    "Operate a server": {
        "token": ("serve:print_token", "Print the operator's token."),
        "tokens": ("tokens:tokens_group", "Create, list and revoke named tokens."),
        "audit": ("audit:show_audit_log", "Show who wrote, promoted or ran what."),
    },
}
"""For each help heading and command name: the command's `module:function` within this package, and its summary."""


def _collect_command_import_paths() -> dict[str, str]:
    paths = {}
    for commands in COMMANDS_BY_GROUP.values():
        for name, (relative_path, _) in commands.items():
            paths[name] = f"directory.cli.{relative_path}"
    return paths


COMMAND_PATHS = _collect_command_import_paths()
