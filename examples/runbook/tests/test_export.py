import unittest

import stock


class Rows(unittest.TestCase):
    def test_the_header_comes_first(self):
        assert stock.rows() == [("item", "count"), *stock.STOCK]


class Export(unittest.TestCase):
    def test_a_comma_in_a_name_is_quoted(self):
        assert stock.export().splitlines() == ["item,count", '"bolts, M4",120', "螺母,80"]
