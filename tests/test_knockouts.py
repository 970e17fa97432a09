from tests.knockouts import KNOCKOUTS, ROOT


def test_each_knockout_still_finds_its_mechanism():
    lost = [k.name for k in KNOCKOUTS if (ROOT / k.file).read_text().count(k.old) != 1]
    assert not lost
