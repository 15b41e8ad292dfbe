"""The stated limits. Anything larger is refused before it is read."""

MIB = 1 << 20

MAX_MODEL_BYTES = 1024 * MIB
MAX_VALIDATION_BYTES = 1024 * MIB
MAX_TENSORS = 10_000
MAX_SPECIFICATION_BYTES = 16 * MIB
MAX_RECORD_BYTES = 64 * MIB
MAX_PROMPT_BYTES = 16 * MIB
MAX_TEXT_BYTES = 256


def clipped(text: str) -> str:
    """The start of `text` that a contract will take."""
    return text.encode()[:MAX_TEXT_BYTES].decode(errors="ignore")
