"""The estimators' methods for review and storage."""


class ShippingMixin:
    pass
