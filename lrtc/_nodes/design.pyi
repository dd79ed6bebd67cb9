from .._typing import Floats
from .measures import Measures

class Design(Measures):
    def class_sums(self, is_single: bool) -> Floats: ...
