"""The bodies of requests and replies. These models check a request, and /docs shows them."""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from pydantic import BaseModel, Field, FiniteFloat, InstanceOf

MAX_BODY_BYTES = 8 * 2**20
MAX_ROWS = 20_000
MAX_EXPLAINED_ROWS = 100
MAX_CELLS = 2**22
"""The most rows times columns, gaps included, and the most rows times classes."""
MAX_NEW_COLUMNS = 10_000
MAX_DEPTH = 16
"""The most objects and arrays inside each other, within a row."""

LIMITS = (
    f"A body may have {MAX_BODY_BYTES >> 20} MiB, {MAX_ROWS:,} rows, {MAX_CELLS:,} cells and "
    f"{MAX_NEW_COLUMNS:,} new columns, and a row may be nested {MAX_DEPTH} deep. A request with a "
    "bad row changes nothing. A change is on the disk before it is acknowledged, and a retry with "
    "its Idempotency-Key counts once."
)

Scalar: TypeAlias = str | int | FiniteFloat | bool


class Body(BaseModel, extra="forbid", strict=True):
    """The base of every request's body, which refuses a field that it does not declare."""

    items_key: ClassVar[str] = "rows"
    """The field that has the body's list."""


class RowsBody(Body):
    """Rows, each of which is an object with a key for each column."""

    # With `InstanceOf`, pydantic does not copy each row, during which no other thread could run.
    rows: list[InstanceOf[dict[str, Any]]] = Field(max_length=MAX_ROWS)
    trial: bool = Field(
        False,
        description="Whether the rows only try the model out, as the live page's form does. They "
        "then count in no measure of the traffic, and wait for no label. At /unlearn, this takes "
        "back a row that was lately learned as a trial, without restarting the measures.",
    )


class PredictBody(RowsBody):
    """Rows to answer, and what to give with each answer."""

    probabilities: bool = Field(True, description="Whether to give those of every class.")
    reasons: int = Field(0, ge=0, description="How many of the strongest reasons to give.")


class LateLabel(BaseModel, strict=True):
    """The label of a row that was predicted earlier, under this ID."""

    id: Scalar
    label: Scalar


class LabelsBody(Body):
    """Labels for rows that wait for them."""

    items_key = "labels"
    labels: list[LateLabel] = Field(
        max_length=MAX_ROWS,
        # A reference would not resolve from within a route's description.
        json_schema_extra={"items": LateLabel.model_json_schema()},
    )


class Reason(BaseModel):
    """A column, or a word of a text, that speaks for an answer."""

    column: str
    log_odds: float = Field(description="What it adds to those of the prediction.")


class RowAnswer(BaseModel):
    """The answer to one row."""

    id: Scalar | None = Field(None, description="With --id.")
    prediction: Scalar | None = Field(description="Null before any row, or to abstain.")
    probability: float | None
    probabilities: dict[str, float] = {}
    reasons: list[Reason] = []


class PredictReply(BaseModel):
    """An answer for each row, in the order of the request."""

    answers: list[RowAnswer]
    unknown_columns: list[str] = Field([], description="Keys that the model has never learned.")
    warnings: list[str] = []


class ChangeReply(BaseModel):
    """What every reply to a change of the model has."""

    rows: float = Field(description="All that the model now holds.")
    warnings: list[str] = []


class LearnReply(ChangeReply):
    """What became of the labelled rows of a request."""

    learned: int
    repeated: int = Field(description="Rows whose ID has had this label before.")
    unknown: list[Scalar] = Field(description="IDs under which no row waits.")
    conflicting: list[Scalar] = Field(description="IDs that have had another label, which stands.")


class UnlearnReply(ChangeReply):
    """How many rows have left, and whether anything of them remains."""

    unlearned: int
    erased: int = Field(description="Rows that were still waiting for a label.")
    unchecked: int = Field(0, description="Rows that the model could not show that it held.")
    twins: int = Field(0, description="Rows that stay, and are equal to one that has left.")
    on_disk: bool = Field(False, description="Whether the rows can still be read from a file.")


class ErrorReply(BaseModel):
    """Why a request was refused. A refused request changes nothing."""

    error: str


POSTS: dict[str, tuple[type[Body], type[BaseModel], str]] = {
    "learn": (RowsBody, LearnReply, "Learn rows that have their labels."),
    "predict": (PredictBody, PredictReply, "Answer rows. One with an ID waits for its label."),
    "labels": (LabelsBody, LearnReply, "Learn waiting rows, once each, and score their answers."),
    "unlearn": (RowsBody, UnlearnReply, "Take rows out. One that still waits needs only its ID."),
}
"""Each POST route's body, reply and description."""


EXAMPLE_COLUMNS = "size", "colour"


def examples(
    target: str | None = None, id_name: str | None = None, classes: Sequence[str] = ()
) -> dict[str, Any]:
    """Return a body for each of the `POSTS`, which a new model accepts in that order.

    The arguments are the server's --target, --id and --classes. The label comes last in each row,
    which is where a server with no target looks for it.
    """
    first, *_, last = [*(classes or ("small", "large"))] * 2
    cells = (1.5, "red", first), (9.0, "blue", last)
    rows = [dict(zip((*EXAMPLE_COLUMNS, target or "kind"), row, strict=True)) for row in cells]
    asked = ({id_name: "a17"} if id_name else {}) | {"size": 8.0, "colour": "blue"}
    return {
        "learn": {"rows": rows},
        "predict": {"rows": [asked], "reasons": 2},
        "labels": {"labels": [{"id": "a17", "label": last}]},
        "unlearn": {"rows": rows[:1]},
    }


def operation(route: str, example: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `FastAPI.add_api_route` that describe one of the `POSTS`."""
    body, reply, description = POSTS[route]
    errors = {413: "Too large", 422: "A bad row, named with its column", 507: "The disk is full"}
    content = {"application/json": {"schema": body.model_json_schema(), "example": example}}
    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
    responses = {code: {"model": ErrorReply, "description": text} for code, text in errors.items()}
    extra = {"requestBody": {"required": True, "content": content}}
    return {
        "name": route,
        "methods": ["POST"],
        "description": description,
        "responses": {200: {"model": reply}, **responses},
        "openapi_extra": extra | {"parameters": [] if route == "predict" else [key]},
    }
