"""The DICOM node: receiving, keeping and sending. Contouring is passed in."""
