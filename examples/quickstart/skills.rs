//! Two skills that compute their answers from the same small table of cities.

use autoclaw_core::prelude::*;

/// Name, latitude and longitude.
const CITIES: [(&str, f64, f64); 6] = [
    ("Cairo", 30.04, 31.24),
    ("Lima", -12.05, -77.04),
    ("London", 51.51, -0.13),
    ("Oslo", 59.91, 10.75),
    ("Paris", 48.86, 2.35),
    ("Tokyo", 35.68, 139.69),
];

/// The latitude and longitude of `city`, in radians.
fn locate(city: &str) -> Result<(f64, f64)> {
    let found = CITIES.iter().find(|(name, ..)| name.eq_ignore_ascii_case(city));
    found
        .map(|(_, latitude, longitude)| (latitude.to_radians(), longitude.to_radians()))
        .ok_or_else(|| {
            let known = CITIES.map(|(name, ..)| name).join(", ");
            Error::new(Code::NotFound, format!("{city} is not in the table"))
                .with_hint(format!("It has {known}."))
        })
}

/// Get the hours of daylight in a city, for each month.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(read_only, timeout = "5s")]
pub(crate) struct GetDaylight {
    /// The name of the city.
    #[schemars(length(min = 1, max = 20))]
    city: String,
}

impl Execute for GetDaylight {
    type Output = String;

    async fn execute(self, cx: &Context) -> Result<String> {
        let (latitude, _) = locate(&self.city)?;
        cx.state().set("last_city", &self.city)?;
        let months =
            "January February March April May June July August September October November December";
        let lines = months.split(' ').zip(0..).map(|(month, index)| {
            let days_since_solstice = 25.0 + 30.4 * f64::from(index);
            let declination = -23.44_f64.to_radians()
                * (days_since_solstice / 365.0 * std::f64::consts::TAU).cos();
            let hours = 2.0 * (-latitude.tan() * declination.tan()).acos().to_degrees() / 15.0;
            format!("{month} {hours:.0} hours")
        });
        Ok(format!("Daylight in {}: {}.", self.city, lines.collect::<Vec<_>>().join(", ")))
    }
}

/// Get the distance between two cities.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(read_only)]
pub(crate) struct GetDistance {
    /// The first city.
    #[schemars(length(min = 1, max = 20))]
    from: String,
    /// The second city.
    #[schemars(length(min = 1, max = 20))]
    to: String,
}

#[derive(Serialize)]
pub(crate) struct Distance {
    kilometres: u32,
}

impl Execute for GetDistance {
    type Output = Distance;

    async fn execute(self, _cx: &Context) -> Result<Distance> {
        let a = locate(&self.from)?;
        let b = locate(&self.to)?;
        let cosine = a.0.sin() * b.0.sin() + a.0.cos() * b.0.cos() * (a.1 - b.1).cos();
        Ok(Distance { kilometres: (6371.0 * cosine.min(1.0).acos()).round() as u32 })
    }
}
