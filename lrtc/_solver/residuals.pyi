from .design import Design

class Residuals:
    design: Design
