from console.kit.config import config_file
from loyalty.ledger import realtime
from loyalty.models import Member, PointBlock, Transaction
from splitter.engine.request import Request
from splitter.engine.start import distribute_data
from tests.support.work import exported, load, work

COLUMNS = "id,member,type,points,date,reverses,expires,partner"


def set_up(*blocks, size="", percent="", **program):
    """A block is its points, or its keys in a configuration file. They are named A, B, …"""
    entries = [each if isinstance(each, dict) else {"points": each} for each in blocks]
    config_file.apply(
        {
            "preferences": {"LOYPointBlockBatchSize": size, "LOYPointBlockBatchPercent": percent},
            "loyalty_programs": [{"name": "Rewards", **program}],
            "loyalty_partners": [{"name": "Hotel"}],
            "point_blocks": [
                {"name": chr(65 + n), "program": "Rewards", "sequence": n, **each}
                for n, each in enumerate(entries)
            ],
        }
    )


def receive(*lines, columns=COLUMNS, **options):
    width = columns.count(",")
    padded = [line + "," * (width - line.count(",")) for line in lines]
    return load("loyalty-transactions", "\n".join([columns, *padded]), **options).counts


def accruals(count, members=100, points=10):
    receive(*(f"t{n},m{n % members},,{points}" for n in range(count)))


def send(id, member="ana", **values):
    return realtime.submit({"id": id, "member": member, **values})[0]


def start(**request):
    return distribute_data(Request("loyalty", **request))


def process(*lines, **request):
    if lines:
        receive(*lines)
    return work(start(**request))


def expire(as_of):
    return work(distribute_data(Request("loyalty_expiry", parameters={"as_of": as_of})))


def used():
    return {each["name"]: each["used"] for each in exported("point-blocks")}


def stored_use():
    return dict(PointBlock.objects.values_list("name", "used"))


def balances():
    return dict(Member.objects.values_list("key", "balance"))


def rejected():
    return dict(Transaction.objects.filter(status="rejected").values_list("key", "reason"))
