"""Reading and writing DICOM. Imports without torch."""
