"""The routes' bodies, as /docs and /openapi.json show them. `bodies.py` does the checking."""

from typing import Any

from pydantic import BaseModel, Field

from ovig.serving.web.bodies import MAX_BODY_BYTES, MAX_CELLS, MAX_DEPTH, MAX_NEW_COLUMNS, MAX_ROWS

Label = str | int | float | bool

LIMITS = (
    f"A body may have {MAX_BODY_BYTES >> 20} MiB, {MAX_ROWS:,} rows, {MAX_CELLS:,} cells and "
    f"{MAX_NEW_COLUMNS:,} new columns, and a row may be nested {MAX_DEPTH} deep. A request with a "
    "bad row changes nothing. A change is on the disk before it is acknowledged, and a retry with "
    "its Idempotency-Key counts once."
)


class Rows(BaseModel, extra="forbid"):
    rows: list[dict[str, Any]] = Field(
        max_length=MAX_ROWS, examples=[[{"size": 1.5, "colour": "red", "kind": "small"}]]
    )


class Question(Rows):
    probabilities: bool = Field(True, description="Whether to give those of every class.")
    reasons: int = Field(0, ge=0, description="How many of the strongest reasons to give.")


class Labels(BaseModel, extra="forbid"):
    labels: list[dict[str, Label]] = Field(
        max_length=MAX_ROWS, examples=[[{"id": "a17", "label": "small"}]]
    )


class Reason(BaseModel):
    column: str
    log_odds: float = Field(description="What it adds to those of the prediction.")


class Answer(BaseModel):
    id: str | int | None = Field(None, description="With --id.")
    prediction: Label | None = Field(description="Null before any row, or to abstain.")
    probability: float | None
    probabilities: dict[str, float] = {}
    reasons: list[Reason] = []


class Answers(BaseModel):
    answers: list[Answer]
    unknown_columns: list[str] = Field([], description="Keys that the model has never learned.")


class Changed(BaseModel):
    rows: float = Field(description="All that the model now holds.")
    warnings: list[str] = []


class Learned(Changed):
    learned: int
    repeated: int = Field(description="Rows whose ID has had this label before.")
    unknown: list[Label] = Field(description="IDs under which no row waits.")
    conflicting: list[Label] = Field(description="IDs that have had another label, which stands.")


class Unlearned(Changed):
    unlearned: int
    erased: int = Field(description="Rows that were still waiting for a label.")
    unchecked: int = Field(0, description="Rows that the model could not show that it held.")
    twins: int = Field(0, description="Rows that stay, and are equal to one that has left.")
    on_disk: bool = Field(False, description="Whether the rows can still be read from a file.")


class Problem(BaseModel):
    error: str


def operation(body: type[BaseModel], reply: type[BaseModel], *, changes: bool) -> dict[str, Any]:
    """The arguments that describe a POST route."""
    problems = {413: "Too large", 422: "A bad row, named with its column", 507: "The disk is full"}
    content = {"application/json": {"schema": body.model_json_schema()}}
    key = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}}
    return {
        "responses": {200: {"model": reply}}
        | {status: {"model": Problem, "description": text} for status, text in problems.items()},
        "openapi_extra": {
            "requestBody": {"required": True, "content": content},
            "parameters": [key] * changes,
        },
    }
