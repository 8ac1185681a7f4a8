"""What a column's name says about whether it is an identifier."""

import re
from enum import IntEnum
from functools import lru_cache

_PEOPLE = (
    "patient|subject|participant|respondent|person|customer|cust|client|member|user|employee|"
    "student|applicant|borrower|passenger"
)
# Each of these belongs to one person.
_ACCOUNTS = "account|acct|loan|card|contract|policy"
_EVENTS = "record|row|case|encounter|serial|order|invoice|ticket|transaction|claim|application|app"
_NUMBER = "no|nr|nbr|num|number|key|ref"
_CONTACT = rf"(({_PEOPLE}|home|work|mobile|contact)_?)?(e_?mail|phone|address)(_?address|_?number)?"
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")


class Naming(IntEnum):
    """How plainly a name is that of an identifier."""

    NONE = 0
    THING = 1
    """It names a kind of record, as "loan" does. With numbers, that may be its amount."""
    NUMBER = 2
    """It may be a record's number, or else a count, as "transaction_num" may."""
    ID = 3
    """It is an identifier, though perhaps of shops or products, which are real features."""
    PERSON = 4
    """It identifies a person, or something that is one person's."""


# These are matched against a name in lower case, with an underscore between its words.
_PATTERNS = {
    Naming.PERSON: (
        rf"({_PEOPLE}|{_ACCOUNTS})_?id$|(^|_)id_({_PEOPLE})$|(^|_)(mrn|ssn|iban)(_({_NUMBER}))?$"
        rf"|^(({_PEOPLE})|id|{_CONTACT})$|({_PEOPLE}|full|first|last|sur)_?name$"
        rf"|({_PEOPLE}|{_ACCOUNTS})_?(no|nr|nbr|number)$"
    ),
    Naming.ID: rf"(^|_)(id|uuid|guid)(_({_NUMBER}))?$|({_EVENTS})_?id$|^unnamed_0$",
    Naming.NUMBER: (
        rf"({_PEOPLE}|{_ACCOUNTS}|{_EVENTS})_?({_NUMBER})$|(^|_)id_(?!.*(age|days|years|count))"
        rf"|^((row_|record_)?(index|idx)|record|row|case|encounter|serial|{_NUMBER})$"
    ),
    Naming.THING: rf"^({_ACCOUNTS}|{_EVENTS})$",
}


@lru_cache(maxsize=4096)
def naming(name: str) -> Naming:
    """Return how plainly a column's name, such as "Patient ID", is that of an identifier."""
    words = _WORD_BREAK.sub("_", name).strip("_").lower()
    found = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, words))
    return next(found, Naming.NONE)
