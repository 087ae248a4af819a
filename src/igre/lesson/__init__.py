"""The one way of a lesson, for the command, Python, the server and Ray."""

from igre.lesson.request import Lesson
from igre.lesson.steps import plan, teach

__all__ = ["Lesson", "plan", "teach"]
