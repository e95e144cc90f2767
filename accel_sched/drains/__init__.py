"""Taking devices and hosts out of service in placement, and putting them back."""
