cases:
  - id: finds-a-mutable-default
    task: |
      Review this function. Name the kind of fault, and do not run anything.

      def add_item(item, items=[]):
          items.append(item)
          return items
    expect:
      - icontains: mutable default
