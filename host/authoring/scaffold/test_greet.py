import unittest
from pathlib import Path

from hotplate.testing import Host


class PluginTest(unittest.TestCase):
    def test_it_greets_by_name(self) -> None:
        with Host(Path(__file__).parent) as host:
            self.assertEqual(host.call("Greet", {"name": "Ada"}), "Hello, Ada!")
