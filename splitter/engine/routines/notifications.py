from console.kit import outbox
from console.kit.models import Notification
from splitter.engine.models.routine import Routine
from splitter.engine.preferences import NOTIFY


def announce(routine: Routine | None, notification: Notification, badly: bool) -> None:
    """Tells of an end, if its job or chain asks for that. Without one, the preference decides."""
    when = routine.notify if routine else NOTIFY.get()
    if when == "always" or (when == "badly" and badly):
        notification.level = Notification.Level.FAILURE if badly else Notification.Level.INFO
        outbox.notify(notification, channels=routine.channels if routine else ())
