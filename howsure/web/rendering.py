"""The page's templates and scripts."""

from pathlib import Path

from howsure.reports.markup import environment

FOLDER = Path(__file__).parent / "templates"
FOLDERS = FOLDER, FOLDER.with_name("scripts")
TEMPLATES = environment(*FOLDERS)


def render(template: str, /, **values: object) -> str:
    return TEMPLATES.get_template(template).render(values)
