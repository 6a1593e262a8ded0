"""What a word is, as regular expressions. Exports give them to Oniguruma, so they keep to the syntax that it shares.

A saved tagger names the version of the rules that it was trained with. So a released version never changes.
"""

import unicodedata
from html.entities import name2codepoint

SOUTHEAST_ASIAN = r"\p{Line_Break=SA}"
"""Thai, Lao, Khmer, Myanmar and their neighbours. Oniguruma lacks this one property."""
UNSPACED = rf"\p{{Han}}\p{{Hiragana}}\p{{Katakana}}\p{{Bopomofo}}\p{{Yi}}{SOUTHEAST_ASIAN}\u30fc\uff70"

_LETTER = rf"[[\p{{L}}\p{{N}}]&&[^{UNSPACED}]]"
# Joiners and soft hyphens sit inside words.
_INNER = rf"[{_LETTER}\p{{M}}\u200c\u200d\u00ad]"
_OTHER = r"[🇦-🇿]{2}|(?![\s\p{Cc}\u200b\ufeff])\X"


def _with_decimals(run: str) -> str:
    return rf"{run}(?:(?<=\d)[.,](?=\d){run})*+"


# Addresses. Repeats before the telling character are bounded, since each word's start tries them.
_ALNUM = rf"[[\p{{L}}\p{{N}}\p{{M}}]&&[^{UNSPACED}\p{{Hangul}}]]"
_LABEL = rf"[{_ALNUM}\-]{{1,63}}"
_DOMAINS = (
    "com|org|net|edu|gov|info|biz|io|COM|ORG|EDU|GOV"
    "|ar|au|br|ca|ch|cn|cz|de|dk|eu|fi|fr|gr|hu|jp|kr|mx|nl|no|nz|pl|pt|ru|se|tw|ua|uk|za"
)
"""Endings that make an address of a bare name. Not `in`, `it` or `us`: there a space is more likely to be missing."""
_KEY = r"\[[^\s\[\]]{0,60}\](?=[=\[])"
# A script without spaces belongs to an address only at the start of a segment. Elsewhere the sentence goes on.
_IN_URL = rf"(?:[/=][{UNSPACED}\p{{Hangul}}]++|[{_ALNUM}/=_~%&#@$+\-]|\([^\s()]{{0,200}}\)|{_KEY})"
_URL_REST = rf"(?:[.,;:!?'*|]{{0,8}}{_IN_URL})*+"
# Without `www.` or a scheme, any other country's ending needs a path too, and a longer name than that of `mg.kg/day`.
_HOST = rf"(?:{_LABEL}\.){{1,6}}(?:(?:{_DOMAINS})(?:\.[a-z]{{2}})?(?!{_ALNUM})|(?<={_ALNUM}{{3}}\.)[a-z]{{2}}(?=/))"
_URL = (
    rf"(?:[A-Za-z]{{2,12}}://|[Ww]{{3}}\.(?={_ALNUM})|10\.[0-9]{{4,9}}(?=/[A-Za-z0-9])){_URL_REST}"
    rf"|{_HOST}(?:(?=/|:[0-9]++/|\?[A-Za-z_]++=){_URL_REST})?"
)
_EMAIL = rf"[{_ALNUM}._%+\-]{{1,64}}@{_LABEL}(?:\.{_LABEL})+"
_ADDRESS = rf"(?={_ALNUM})(?:{_EMAIL}|{_URL})"

_ENTITY_LETTERS = "|".join(sorted(name for name, code in name2codepoint.items() if chr(code).isalpha()))
_ENTITY_NAMES = "|".join([*sorted(name2codepoint), "AMP", "GT", "LT", "QUOT", "apos"])
HTML_ENTITY = rf"&(?:amp;)?(?:{_ENTITY_NAMES}|#[0-9]{{1,7}}|#[Xx][0-9A-Fa-f]{{1,6}});"

# Footnote marks: raised digits, a raised a to d, and circled numbers.
_RAISED = "⁰¹²³⁴-⁹"
FOOTNOTE_CHARACTERS = rf"{_RAISED}ᵃᵇᶜᵈ\u2460-\u249b\u2776-\u2793"
_MARK = f"[{FOOTNOTE_CHARACTERS}]"
_PLAIN = rf"[{_INNER}&&[^{FOOTNOTE_CHARACTERS}]]"
# Not marks: a charge (Ca²⁺), a locant (N⁶-methyl), an isotope (¹³C), a unit (km²) and a power (10⁶).
_FOOTNOTE = rf"{_MARK}++(?:⁻{_MARK}++)?+(?![⁺⁻+]|[\-‐‑]?{_ALNUM})|{_MARK}++(?=\p{{L}}\p{{Ll}}{{3}})"
_POWER = rf"(?:(?:[0-9]*+(?:[kdcmnµμ]?m|ft|mi)|sp|[sxrRχ])[²³]|10[{_RAISED}]++)(?!{_INNER})"

# Korean particles. Some have one form after a vowel and another after a consonant.
_OPEN = "".join(map(chr, range(0xAC00, 0xD7A4, 28))) + r"\u1161-\u1175"
_CLOSED = rf"[\uac00-\ud7a3\u11a8-\u11c2]&&[^{_OPEN}]"
_CLOSED_BY_L = "".join(map(chr, range(0xAC08, 0xD7A4, 28))) + r"\u11af"


def _either_form(words: str) -> str:
    """Composed, and decomposed as macOS may write them. The longest come first."""
    forms = {unicodedata.normalize(form, word) for word in words.split() for form in ("NFC", "NFD")}
    return f"(?:{'|'.join(sorted(forms, key=lambda word: (-len(word), word)))})"


_ANYWHERE = _either_form(
    "의 에 에서 에게 에게서 한테 한테서 께 께서 도 만 까지 부터 보다 처럼 마다 조차 마저 밖에 뿐 들 입니다"
    " 엔 에선 에겐 하고 같이 만큼"
)
_AFTER_VOWEL = _either_form("가 는 를 와 랑 나 다 며 라는 라고 라도 란 든지 였다 였던 에요 예요 었다 었던")
_AFTER_CONSONANT = _either_form("이 은 을 과 으로 으로서 으로써 으론 이고 이라 이자 이면 이지만")
_PARTICLE = (
    rf"(?:{_ANYWHERE}|(?<![{_CLOSED}]){_AFTER_VOWEL}|(?<![{_OPEN}]){_AFTER_CONSONANT}"
    rf"|(?<![{_CLOSED}&&[^{_CLOSED_BY_L}]]){_either_form('로 로서 로써')})"
)
_STEM = rf"{_LETTER}{_PLAIN}{{0,60}}?(?=\p{{Hangul}})(?={_PARTICLE}{{1,4}}(?!{_PLAIN}))"
_ENDING = rf"(?<={_INNER})(?=\p{{Hangul}}){_PARTICLE}(?={_PARTICLE}{{0,3}}(?!{_PLAIN}))"

_LETTER_ENTITY = rf"&(?:{_ENTITY_LETTERS});"
_RUN = rf"(?:{_LETTER}|{_LETTER_ENTITY})(?:{_PLAIN}++|{_LETTER_ENTITY}|(?!{_FOOTNOTE}){_MARK}++)*+"

WORD_PATTERNS = {
    1: f"{_with_decimals(f'{_LETTER}{_INNER}*+')}|{_OTHER}",
    2: "|".join([_ADDRESS, _POWER, _FOOTNOTE, _ENDING, _STEM, _with_decimals(_RUN), HTML_ENTITY, _OTHER]),
}
"""By version. The second adds addresses, HTML entities, footnote marks and Korean particles."""

ASCII_WORD = r"[A-Za-z0-9]++(?:(?<=[0-9])[.,](?=[0-9])[A-Za-z0-9]++)*+|[!-~]"
"""Version 1 for text that is all ASCII, where Python's own `re` is faster."""

BEYOND_VERSION_1 = (
    rf"[@{FOOTNOTE_CHARACTERS}\u1100-\u11ff\uac00-\ud7a3]|&[#A-Za-z]|://"
    rf"|\.(?:{_DOMAINS}|[a-z]{{2}}/|[0-9]{{4,9}}/|(?<=[Ww]{{3}}\.))"
)
"""Text without any of this has the same words under both versions, and the first finds them faster."""
