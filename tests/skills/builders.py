from tests.helpers import write_file

BINARY_DATA = bytes(range(256))
PDF_PATHS = ["README.md", "SKILL.md", "assets/blank.pdf", "references/forms.md", "scripts/fill.py"]
PDF_USERS = ["generalist", "iii", "iii-minimal", "invoices", "refunds"]


def make_skill_text(name, body="Do it.", frontmatter=""):
    return f"---\nname: {name}\ndescription: About {name}.\n{frontmatter}---\n{body}\n"


def write_pdf_skill(skills_directory):
    directory = skills_directory / "pdf"
    write_file(directory / "SKILL.md", make_skill_text("pdf", "Fill the form."))
    write_file(directory / "README.md", "Read me.\r\n")
    write_file(directory / "references/forms.md", "# Forms\n")
    write_file(directory / "assets/blank.pdf", BINARY_DATA)
    write_file(directory / "scripts/fill.py", "print('fill')\n").chmod(0o755)
    return directory
