"""An intent classifier gains a class from five sentences, then loses it again without a trace.

Run `python examples/intents.py`. Add an encoder's name or folder, such as Xenova/all-MiniLM-L6-v2,
to classify by meaning rather than by shared words; that needs `pip install ".[encoder]"`.
"""

import sys

from ovig import LosslessClassifier

INTENTS = {
    "balance": [
        "How much money is in my account?",
        "What is my current balance?",
        "Show me the balance of my savings",
        "How much do I have left to spend?",
        "Tell me my account balance please",
    ],
    "transfer": [
        "Send fifty euros to my sister",
        "I want to transfer money abroad",
        "Make a transfer to my landlord",
        "Can I send money to a friend?",
        "Move 200 to another bank today",
    ],
    "opening_hours": [
        "When does the branch open tomorrow?",
        "Are you open on Sunday morning?",
        "What time do you close today?",
        "What are your opening hours at Easter?",
        "Is the branch still open at six?",
    ],
}
LOST_CARD = [
    "I have lost my card",
    "My card was stolen on the train",
    "I cannot find my debit card anywhere",
    "Please block my card, it is missing",
    "Someone stole my wallet and my cards",
]
QUESTIONS = ["Help, I think my card got stolen", "Is your branch open on Saturday?"]


def rows(sentences):
    """A table of one column."""
    return [[sentence] for sentence in sentences]


def show(title, model):
    probabilities = model.predict_proba(rows(QUESTIONS))
    print(f"{title}: {', '.join(model.classes_)}")
    for question, chances in zip(QUESTIONS, probabilities, strict=True):
        print(f"  {question} -> {model.classes_[chances.argmax()]} ({chances.max():.0%})")
    return probabilities


model = LosslessClassifier(encoder=sys.argv[1] if len(sys.argv) > 1 else None)
for intent, sentences in INTENTS.items():
    model.partial_fit(rows(sentences), [intent] * 5)
before = show("Three intents", model)

model.partial_fit(rows(LOST_CARD), ["lost_card"] * 5)
show("Five sentences later", model)

model.unlearn(rows(LOST_CARD), ["lost_card"] * 5)
after = show("After unlearning them", model)
print(f"Largest change in a probability since the start: {abs(after - before).max():.0e}")
