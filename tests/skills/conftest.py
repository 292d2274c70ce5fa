import pytest

from tests.helpers import make_profile_text, write_file
from tests.services.conftest import profiles  # noqa: F401
from tests.skills.builders import write_pdf_skill


@pytest.fixture
def pdf(root, agents):
    """Write the skill `pdf` and profiles that list it, inherit it, list another and list none. Return its directory."""
    write_file(root / "skills/tips.md", "Be brief.")
    write_file(agents / "invoices.md", make_profile_text(skills="[pdf]"))
    write_file(agents / "refunds.md", make_profile_text(extends="invoices"))
    write_file(agents / "writer.md", make_profile_text(skills="[tips]"))
    write_file(agents / "generalist.md", make_profile_text())
    return write_pdf_skill(root / "skills")
