"""Every PET here holds SUV 2, stored in another way."""

from math import exp, log

import numpy as np
import pytest
from pydicom import dcmread

import autogtv
from autogtv import InputError
from autogtv.dicom.suv import Measures
from tests.dicom_support import HALF_LIFE, Slices, imported, item, read_series, unpacked

RATE = log(2) / HALF_LIFE
MEAN_DELAY = log(RATE * 600 / (1 - exp(-RATE * 600))) / RATE
BMI = 80 / 1.7**2


def activity(seconds):
    return 2 * 350e6 * exp(-RATE * seconds) / 80_000


def tracer(**changes):
    values = {
        "RadiopharmaceuticalStartTime": "100000",
        "RadionuclideTotalDose": 350e6,
        "RadionuclideHalfLife": HALF_LIFE,
    }
    return {"RadiopharmaceuticalInformationSequence": [item(**values | changes)]}


def suv(stored, private=None, measures=None, **changes):
    header = {
        "Units": "BQML",
        "DecayCorrection": "START",
        "PatientWeight": 80,
        "PatientSize": 1.7,
        "SeriesDate": "20240301",
        "SeriesTime": "110000",
        "AcquisitionDate": "20240301",
        "AcquisitionTime": "110000",
        "ActualFrameDuration": 600_000,
        **tracer(),
    }
    slices = Slices(modality="PT", size=(2, 2), heights=(0, 3))
    slices.write(
        np.full((2, 2, 2), stored), [float(f"{stored / 1000:.9g}")] * 2, **header | changes
    )
    for path in slices.paths if private else ():
        dataset = dcmread(path)
        dataset.add_new(private[0], "UN", private[1])
        dataset.save_as(path)
    return read_series().read(measures).array


LATER_BED = {"AcquisitionTime": "112000", "SeriesTime": "153000"}
WAYS = {
    "start": (activity(3600), {}),
    "grams and MBq": (
        activity(3600),
        {"PatientWeight": 80000, **tracer(RadionuclideTotalDose=350)},
    ),
    "to injection": (activity(0), {"DecayCorrection": "ADMIN"}),
    "not corrected": (activity(3600 + MEAN_DELAY), {"DecayCorrection": "NONE"}),
    "across midnight": (
        activity(3600),
        {"SeriesTime": "004000", "AcquisitionTime": "004000"}
        | tracer(RadiopharmaceuticalStartTime="234000"),
    ),
    "injection date shifted by an anonymiser": (
        activity(3600),
        tracer(RadiopharmaceuticalStartDateTime="20190105100000"),
    ),
    "injection in UTC": (
        activity(3600),
        {"TimezoneOffsetFromUTC": "+0100"}
        | tracer(RadiopharmaceuticalStartDateTime="20240301090000+0000"),
    ),
    "frame reference time": (
        activity(3600),
        {**LATER_BED, "FrameReferenceTime": round(1000 * (1200 + MEAN_DELAY))},
    ),
    "GE's frame reference time": (
        activity(3600),
        {**LATER_BED, "FrameReferenceTime": 1_200_000, "Manufacturer": "GE MEDICAL SYSTEMS"},
    ),
    "GE's own time": (
        activity(3600),
        {**LATER_BED, "Manufacturer": "GE MEDICAL", "private": (0x0009100D, b"20240301110000.00 ")},
    ),
    "Siemens's own time": (
        activity(3600),
        {**LATER_BED, "Manufacturer": "SIEMENS", "private": (0x00711022, b"20240301110000")},
    ),
    "Philips's factor to Bq/ml": (
        activity(3600) / 4,
        {"Units": "CNTS", "Manufacturer": "Philips", "private": (0x70531009, b"4 ")},
    ),
    "Philips's factor to SUV": (
        400,
        {"Units": "CNTS", "Manufacturer": "Philips", "private": (0x70531000, b"0.005 ")},
    ),
    "body surface": (
        2 * 10 * 0.007184 * 170**0.725 * 80**0.425 / 80,
        {"Units": "CM2ML"},
    ),
    "enhanced": (
        activity(3600),
        {
            **dict.fromkeys(("Units", "DecayCorrection")),
            "MeasurementUnitsCodeSequence": [item(CodeValue="Bq/ml")],
            "DecayCorrected": "YES",
            "DecayCorrectionDateTime": "20240301110000",
        },
    ),
    "overridden": (
        activity(3600),
        {"PatientWeight": None, "measures": Measures(weight_kg=80, dose_mbq=350)}
        | tracer(RadionuclideTotalDose=1),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_convention(way):
    stored, changes = WAYS[way]
    assert suv(stored, **changes) == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "sex", "mass"),
    [
        ("LBM", "M", 61.4256),
        ("LBM", "F", 52.8249),
        ("LBMJAMES128", "M", 59.6540),
        ("LBMJANMA", "M", 9270 * 80 / (6680 + 216 * BMI)),
        ("LBMJANMA", "F", 9270 * 80 / (8780 + 244 * BMI)),
        ("IBW", "O", (67.08 + 61.88) / 2),
        ("BW", "", 80),
    ],
)
def test_other_kinds_of_suv(kind, sex, mass):
    assert suv(mass / 40, Units="GML", SUVType=kind, PatientSex=sex) == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"PatientWeight": None}, "no weight"),
        ({"PatientWeight": 0}, "weight_kg"),
        (tracer(RadionuclideTotalDose=None), "no injected dose"),
        (tracer(RadionuclideHalfLife=None), "no half-life"),
        (tracer(RadiopharmaceuticalStartTime=None), "no injection time"),
        (tracer(RadiopharmaceuticalStartTime="130000"), "clocks"),
        ({"Units": "PROPCPS"}, "units of PROPCPS"),
        ({"Units": "CNTS", "Manufacturer": "Philips", "private": (0x70531000, b"0 ")}, "CNTS"),
        ({"Units": "GML", "SUVType": "LBM"}, "sex"),
        (LATER_BED, "to what time"),
    ],
)
def test_nothing_is_assumed(changes, cause):
    with pytest.raises(InputError, match=cause):
        suv(1000, **changes)


def test_the_twelve_reference_objects():
    objects = sorted(unpacked("suv_reference", ".").iterdir())
    assert len(objects) == 12
    for folder in objects:
        autogtv.import_dicom(folder, folder.name, channels="PET", targets="region_1")
        pet, labels = imported(folder.name)
        found = np.percentile(pet.array[labels.array > 0], [0, 50, 100])
        assert found == pytest.approx([0.2, 1, 4], abs=0.03 if "2_3" in folder.name else 0.005)


def test_a_raw_ge_pet():
    autogtv.import_dicom(unpacked("raw_pet", "."), "data", channels="PET", targets="GTV_Mass")
    pet, labels = imported("data", "STS_001")
    assert pet.array[labels.array > 0].max() == pytest.approx(7.9107, abs=5e-5)


@pytest.mark.parametrize(("kind", "stored"), [("BW", 4), ("LBM", 4 * 61.4256 / 80)])
def test_an_override_corrects_an_suv_that_the_scanner_worked_out(kind, stored):
    measures = Measures(weight_kg=60, dose_mbq=525)
    found = suv(stored, measures=measures, Units="GML", SUVType=kind, PatientSex="M")
    assert found == pytest.approx(2, rel=1e-4)
