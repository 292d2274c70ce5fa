"""All layers as one current, consistent view: snapshots, atomic writes, history and change events.

A layer is one root of profiles, such as the project or an installed package. A backend reads one kind of file from one
layer. A `Snapshot` is a read-only view that holds the lock of its `Store`. A `Store` is "tracking" once it has loaded
every file. From then on, it logs each change as an event.
"""
