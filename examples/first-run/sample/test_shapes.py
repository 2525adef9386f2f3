import unittest

from shapes import area


class AreaTest(unittest.TestCase):
    def test_a_rectangle(self):
        assert area(3, 4) == 12

    def test_a_line_has_none(self):
        assert area(5, 0) == 0
