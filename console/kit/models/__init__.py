from console.kit.models.notification import Channel, Delivery, Destination, Notification
from console.kit.models.preference import PreferenceValue
from console.kit.models.token import Token

__all__ = ["Channel", "Delivery", "Destination", "Notification", "PreferenceValue", "Token"]
