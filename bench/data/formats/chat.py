"""Conversations: the last assistant turn is the text, and the turns before it are the prompt."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from tracemark.bench.data.formats.lines import fold
from tracemark.bench.errors import TracemarkError

FIELDS = ("messages", "conversations", "conversation")
ASSISTANT = ("assistant", "gpt", "model")
OTHERS = ("user", "human", "system", "developer", "tool", "function")


class Chat(NamedTuple):
    before: list[str]
    answer: str
    """Empty where the assistant has not spoken."""

    @property
    def prompt(self) -> str:
        return "\n\n".join(self.before)


def is_chat(value: Any) -> bool:
    """Whether it is a list of objects of which some say who speaks."""
    if not isinstance(value, list) or not all(isinstance(turn, Mapping) for turn in value):
        return False
    return any(fold(name) in ("role", "from") for turn in value for name in turn)


def read_chat(field: str, value: Any, place: str) -> Chat | None:
    """None if the value is no list of turns. A table's cell holds them as JSON."""
    if field in FIELDS and isinstance(value, str) and re.match(r"""\s*\[\s*\{\s*["']""", value):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            raise TracemarkError(f"{place}: '{field}' is not valid JSON. Save the chats as JSON Lines") from None
    if is_chat([value]):  # one message, as a chat API returns it
        value = [value]
    if value != [] and not is_chat(value):
        return None
    turns = [_turn(turn, f"{place}, turn {number}") for number, turn in enumerate(value, 1)]
    last = max((index for index, (role, _) in enumerate(turns) if role in ASSISTANT), default=len(turns))
    answer = turns[last][1] if last < len(turns) else ""
    return Chat([text for _, text in turns[:last] if text], answer)


def _turn(turn: Mapping[str, Any], place: str) -> tuple[str, str]:
    """OpenAI's `role` and `content`, or ShareGPT's `from` and `value`."""
    fields = {fold(name): value for name, value in turn.items()}
    role = fold(str(fields.get("role") or fields.get("from")))
    if role not in ASSISTANT + OTHERS:
        raise TracemarkError(f"{place}: the role is {role:.40}. Give each turn a 'role': user, assistant or system")
    if not fields.keys() & {"content", "value", "tool_calls"}:
        raise TracemarkError(f"{place}: expected a 'content' field, found {', '.join(turn)}")
    content = fields.get("content", fields.get("value"))
    if isinstance(content, list):  # parts, of which pictures and tool calls have no text
        parts = [(part.get("text") or "") if isinstance(part, Mapping) else part for part in content]
        content = "".join(parts) if all(isinstance(part, str) for part in parts) else content
    if not isinstance(content, str | None):
        raise TracemarkError(f"{place}: 'content' must be text, found {content!r:.40}")
    return role, content or ""
