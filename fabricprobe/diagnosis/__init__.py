"""From slow and failed flows to the parts that explain them."""
