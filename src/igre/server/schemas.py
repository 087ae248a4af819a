"""The JSON that the API takes and gives. The descriptions appear in its documentation."""

from typing import Literal

from pydantic import BaseModel, Field


class Parameters(BaseModel):
    top_k: int | None = Field(None, ge=1)


class EncodedImage(BaseModel):
    """What `huggingface_hub.InferenceClient` sends when it is given parameters."""

    inputs: str
    parameters: Parameters | None = None


class Rename(BaseModel):
    old: str
    new: str
    join: bool = Field(False, description="If `new` is another class, make the two one.")


class Forget(BaseModel):
    classes: list[str] = Field(min_length=1)


class Undo(BaseModel):
    version: str | None = Field(
        default=None, description="Undo only if the model is at this version."
    )
    change: str | None = Field(default=None, description="The change to take back; else the last.")


class Score(BaseModel):
    label: str
    score: float


class BestScore(Score):
    known: bool = Field(description="False when the image resembles no class.")
    sure: bool = Field(description="False when the confidence is below the server's least.")


class Answer(BaseModel):
    input: str = Field(description="The file's name.")
    label: str = Field(description="Always the best class, even when `known` is false.")
    confidence: float
    known: bool = Field(description="False when the image resembles no class.")
    sure: bool = Field(description="False when the confidence is below the server's least.")
    novelty: float = Field(description="Deviations less like `label` than its own images are.")
    top: list[Score]


class Failed(BaseModel):
    input: str = Field(description="The file's name.")
    error: str = Field(description="Why it cannot be read.")


class Grouped(BaseModel):
    input: str = Field(description="The file's name.")
    group: int | None = Field(description="From 1, the largest first; null if it fits nowhere.")
    rank: int | None = Field(description="From 1, the most typical of its group first.")


class Sorted(Grouped):
    status: Literal["known", "unsure", "new"] = Field(description="Only new images have groups.")
    label: str | None = Field(description="The best class; null before the first lesson.")
    confidence: float
    known: bool
    sure: bool
    novelty: float
    top: list[Score]


class Suspect(BaseModel):
    index: int = Field(description="Its position among the request's images, from 0.")
    input: str = Field(description="The file's name.")
    label: str
    suggested: str = Field(description="The class that fits it better.")
    score: float = Field(description="From 0.5, which is just enough to be listed, to 1.")
    same_as: str | None = Field(description="The file that is the same photo under `suggested`.")


class Changed(BaseModel):
    version: str | None = Field(description="The version that this request left on disk.")
    change: str | None = Field(description="The id that takes it back; null if nothing changed.")


class Forgotten(Changed):
    history_found: bool = Field(
        description="False if the model was moved or copied without its history, which may "
        "then still hold the classes at its old place."
    )
    strays: list[str] = Field(description="Other things in the history's folder, left as they are.")
    adapted: bool = Field(
        description="True if the backbone was adapted to the first lesson. It keeps what it "
        "learned from that lesson's classes."
    )


class Change(BaseModel):
    id: str
    time: str
    kind: str = Field(description="learn, rename, join, merge, forget, undo or overwrite.")
    classes: dict[str, int] = Field(description="The images of each class that it concerned.")
    description: str
    undone: bool
    can_undo: bool


class Photo(BaseModel):
    index: int = Field(description="Its position among the request's images, from 0.")
    input: str = Field(description="The file's name.")
    label: str
    other: str | None = Field(description="The other class that it was taught as.")


class Recall(BaseModel):
    estimate: float = Field(description="The share of later images that should be recognised.")
    low: float
    high: float


class Learned(Changed):
    added: dict[str, int] = Field(description="New classes, with their images in this lesson.")
    extended: dict[str, int] = Field(description="Known classes that were given more images.")
    skipped: dict[str, int] = Field(description="Images that their class had been given before.")
    repeated: dict[str, int] = Field(description="Classes whose images were all skipped.")
    too_few: list[str] = Field(description="Classes with too few images to be reliable.")
    recall: dict[str, float] = Field(description="The share of later images to expect right.")
    intervals: dict[str, tuple[float, float]] = Field(description="Where that probably lies.")
    few_scenes: dict[str, int] = Field(description="Classes taught from frames of a few scenes.")
    conflicts: list[Photo] = Field(description="Photos that are taught under two names.")
    suspects: list[Suspect] = Field(description="Photos whose label is probably wrong.")
    unrecognised: list[Photo] = Field(description="Corrections that are still wrong or unknown.")
    look_alikes: dict[str, str] = Field(description="Classes that look like another class.")


class RequestLimits(BaseModel):
    bytes: int
    images: int


class State(BaseModel):
    model: str = Field(description="The name of the model file.")
    version: str | None = Field(description="Its checksum, or null before the first lesson.")
    classes: dict[str, int] = Field(description="The images that each class was taught.")
    recall: dict[str, Recall | None] = Field(description="Null where too few scenes can tell.")
    scenes: dict[str, int] = Field(description="The distinct scenes among each class's images.")
    look_alikes: dict[str, str] = Field(description="Classes that are often confused.")
    undo_steps: int
    read_only: bool
    can_forget: bool = Field(description="Whether classes can be forgotten and joined.")
    adapted: bool = Field(description="Whether the backbone was adapted to the first lesson.")
    reliable_count: int = Field(description="A class should have at least this many images.")
    limits: RequestLimits = Field(description="The most that one request may hold.")
    problem: str | None = Field(description="Why the model file cannot be used, if it cannot.")


class Activity(BaseModel):
    stage: str
    done: int
    total: int = Field(description="0 when it is not known.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    problem: str | None = Field(description="Why the model file cannot be used, if it cannot.")


class BadImage(BaseModel):
    index: int = Field(description="Its position among the request's images, from 0.")
    input: str = Field(description="The file's name.")
    error: str


class Refusal(BaseModel):
    error: str = Field(description="The cause and the remedy.")
    unreadable: list[BadImage] | None = None
