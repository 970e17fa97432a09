from tests.support.shell import Shell


def test_only_the_numbers_change(tmp_path):
    text = "\ufeffZoë's SSN is\r\n536-90-4399, order 20260114.\r\nCard 4111 1111 1111 1111"
    masked = Shell(tmp_path).run("redact", stdin=text.encode())
    assert masked == text.replace("536-90", "***-**").replace("4111 1111 1111 ", "****")


def test_utf_16_is_refused_since_its_digits_would_pass(tmp_path):
    printed = Shell(tmp_path).run("redact", stdin="SSN 536-90-4399".encode("utf-16"), exits=2)
    assert "Save it as UTF-8" in printed
    assert "4399" not in printed.replace("\0", "")
