import pytest

from archive.catalog.terms import words_of


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("A Refund, please.", "REFUND"),
        ("ВОЗВРАТ «денег»", "возврат ДЕНЕГ"),
        ("Straße", "STRASSE"),
        ("İSTANBUL IŞIK", "istanbul ışık"),
        ("cafe\u0301", "CAFÉ"),
        ("ＡＢＣ１２３", "abc123"),
        ("請問可以退款嗎", "退款"),
        ("紺碧のinkです", "碧 ink"),
        ("ขอคืนเงินได้ไหม", "คืนเงิน"),
        ("환불을 원해요", "환불"),
        ("मुझे रिफंड चाहिए", "रिफंड"),
        ("<order>get_weather</order>", "order weather"),
        ("re\u00adfund\0now", "refund now"),
        ("great👍", "👍"),
        ("x" * 5000, "x" * 5000),
    ],
)
def test_words_are_found_in_any_script_and_case(text, query):
    assert words_of(query)
    assert words_of(query) <= words_of(text)


@pytest.mark.parametrize(("text", "query"), [("refunded", "refund"), ("退出付款", "退款"), ("काम", "कम")])
def test_a_part_of_a_word_is_not_the_word(text, query):
    assert not words_of(query) <= words_of(text)


@pytest.mark.parametrize("letter", ["a", "ж"])
@pytest.mark.parametrize(("length", "kept"), [(64, 64), (65, 64)])
def test_a_long_word_is_known_by_its_beginning(letter, length, kept):
    assert words_of(f"one {letter * length}, two") == {"one", letter * kept, "two"}
