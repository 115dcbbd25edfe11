"""Reading and writing DICOM. Imports without torch."""

import logging
import re
import warnings

# These tell of harmless slips in a file and quote its values, patients' names among them.
_QUOTING = r"Invalid value for VR|The value length|The PN component|The string .* person name"
warnings.filterwarnings("ignore", _QUOTING)
logging.getLogger("pydicom").addFilter(lambda record: not re.match(_QUOTING, record.getMessage()))
