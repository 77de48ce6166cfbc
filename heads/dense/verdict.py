"""What is said beside a count: other sound readings, and why it may be wrong."""

from heads.base import Alternative
from heads.dense.reading import Reading, read_along, read_throughout

_SURE = 0.7  # the confidence below which a count is doubtful
_SOUND = 0.06  # the support that makes another reading worth giving
_FAVOUR = 3.0  # by how much that reading is then made the likelier
_DIFFERS = 0.2  # of the count: an alternative that is nearer says nothing new
_FAINT = 0.1  # the support of a rhythm that is not counted, but worth a mention
_STEADY = 0.8  # the support of a rhythm that is plain to see
_MOSTLY_SEEN = 0.7  # of the tokens
_REASONS = {-1: "if each stroke counts by itself", 1: "if two strokes make one repetition"}


def alternatives_to(reading: Reading) -> tuple[Alternative, ...]:
    if not reading.count:
        faint = read_throughout(reading.rhythms)
        if faint.count < 2 or faint.support() < _FAINT:
            return ()
        return (Alternative(faint.count, "if a faint rhythm is the action"),)
    found = []
    for octaves in sorted(_REASONS, key=reading.support, reverse=True):
        if reading.support(octaves) >= _SOUND:
            odds = _FAVOUR * reading.support() / reading.support(octaves)
            count = read_along(reading.path.favouring(octaves, odds), reading.rhythms).count
            change = (count - reading.count) * -octaves
            if count >= 2 and change > max(1, _DIFFERS * reading.count):
                found.append(Alternative(count, _REASONS[octaves]))
    return tuple(found)


def doubt_about(reading: Reading, confidence: float, has_alternatives: bool) -> str | None:
    if confidence >= _SURE:
        return None
    if reading.rhythms.tokens.share_seen < _MOSTLY_SEEN:
        return "nobody was detected in many frames"
    if not reading.count:
        return "something may repeat, too faintly to be counted"
    if has_alternatives:
        return "the strokes can be counted singly or in pairs"
    if reading.support() < _STEADY:
        return "the rhythm is faint or uneven"
    return "over so many repetitions, a few may be missed or added"
