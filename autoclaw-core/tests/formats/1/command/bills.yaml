name: bills
description: Pay the bills.
steps:
  - name: settle
    agent: Pay the bill.
