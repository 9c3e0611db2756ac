import unittest

from prices import total


class TotalTest(unittest.TestCase):
    def test_no_discount(self) -> None:
        self.assertEqual(total([20, 30], 0), 50)

    def test_ten_percent_off(self) -> None:
        self.assertEqual(total([20, 30], 10), 45)
