"""The page's templates and scripts."""

from pathlib import Path

from howsure.reports.markup import environment

FOLDER = Path(__file__).parent / "templates"
TEMPLATES = environment(FOLDER, FOLDER.with_name("scripts"))


def render(template: str, /, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values)
