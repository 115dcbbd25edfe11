"""From a patient's DICOM objects to channels and labels in one space."""
