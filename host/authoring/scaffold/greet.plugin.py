from hotplate import command


@command("Greet")
def greet(name: str) -> str:
    """Greets someone by name.

    Args:
        name: Whom to greet.
    """
    return f"Hello, {name}!"
